"""The labelling studio: what is stored (`project`), the local `server`, and its page (`static`)."""
