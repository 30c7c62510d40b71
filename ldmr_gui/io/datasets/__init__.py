"""Face datasets in `.mat` and `.npz` files: their arrays, the role of each, and the layout of the pixels."""
