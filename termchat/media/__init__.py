"""Turns a user's file into an RGB image or text."""
