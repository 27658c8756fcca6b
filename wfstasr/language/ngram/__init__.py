"""N-gram language models: training, editing, scoring and sampling."""
