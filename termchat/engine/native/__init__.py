"""Wraps llama.cpp: each native handle has one small class that owns it."""
