"""What every other part uses: records, settings, storage, hashing, text and images."""
