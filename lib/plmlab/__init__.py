"""Five studies of pre-trained language models. docs/library.md lists the public names."""
