"""DICOM objects about a case, and sending them to an archive."""
