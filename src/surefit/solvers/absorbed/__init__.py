"""Fitting with absorbed effects, whose indicators D are never written out."""
