//! Turns file trees into checksummed, resumable byte streams and back.
