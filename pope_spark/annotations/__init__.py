"""One small reader for each annotation format. All yield the same records."""
