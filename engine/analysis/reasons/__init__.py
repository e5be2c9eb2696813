"""Why a model answers as it does: the importance of its columns, their response curves, and saliency maps."""
