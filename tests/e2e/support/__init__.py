"""What the end-to-end tests share: a binding of libkiln, and private daemons."""
