"""All that reads formats 1 and 2. It works on raw documents and raw JSON, because the structs move on."""
