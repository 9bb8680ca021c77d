"""Plain types that every other part shares. Times are nanoseconds since the epoch."""
