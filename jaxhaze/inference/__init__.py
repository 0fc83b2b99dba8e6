"""Any array, file or video through any model, in bounded memory."""
