"""Objects taken out of photos, after IV-VQA and CV-VQA (Agarwal, Shetty and Fritz, 2020)."""
