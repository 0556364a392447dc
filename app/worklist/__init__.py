"""The list that readers work from: its order, filters, assignment and export."""
