"""Reports: single pages that open offline."""
