//! Convoy's gRPC API and transport security.
