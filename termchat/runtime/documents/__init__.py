"""Gets documents to a model: whole, by passages or by parts."""
