"""What is added to records and taken from them: resource attributes, typed values, filters and redaction."""
