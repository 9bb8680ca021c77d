"""One protocol a file. Each turns what it reads into chunks, and answers only once they are stored."""
