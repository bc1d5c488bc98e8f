"""Prints fastembed's embeddings with the model of FOLDER, from this process and from its pool of workers."""

import json
import sys

from fastembed import TextEmbedding

if __name__ == "__main__":
    texts = ["a cat sleeps on the mat", "the board has a small gpu", "hello", "the cat has a hat"]
    embedding = TextEmbedding(
        "sentence-transformers/all-MiniLM-L6-v2", sys.argv[1], specific_model_path=sys.argv[1], local_files_only=True
    )
    results = {"here": embedding.embed(texts), "in workers": embedding.embed(texts, batch_size=2, parallel=2)}
    print(json.dumps({name: [vector.tolist() for vector in vectors] for name, vectors in results.items()}))
