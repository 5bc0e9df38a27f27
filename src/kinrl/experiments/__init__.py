"""The experiments of both papers, behind `kinrl reproduce`."""
