"""The command line's functions. Each imports its work inside its body, so that --help is quick."""
