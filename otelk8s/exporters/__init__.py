"""One protocol a file, and one retry loop for all."""
