//! Reads text and CSV files as people and spreadsheets save them.
