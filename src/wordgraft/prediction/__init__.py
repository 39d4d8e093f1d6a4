"""Predicting visual vectors and human ratings for words that have none."""
