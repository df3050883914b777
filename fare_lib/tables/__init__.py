"""A table as typed columns: read from a file or taken as given, and coded as numbers."""
