"""Readable rules, and explanations of a prediction, for any fitted classifier."""
