"""What commands leave behind: folders, fingerprints and lines on the console."""
