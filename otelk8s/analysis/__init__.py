"""What a block means: where its nested traces really ended, where its time went, and which incident it is a part of."""
