"""Patients and their lesions, which cases may belong to."""
