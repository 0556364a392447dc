"""People's diagnoses: signed reviews, biopsies and their results, and the final diagnosis."""
