"""Statistics of rows of numbers and categories that any model can use: slots, clusters and ranks."""
