"""Lists and downloads the files of a repository on the Hugging Face hub."""
