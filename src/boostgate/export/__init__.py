"""Writers of other libraries' model formats. An export predicts as the model does, or is refused."""
