//! Tests of the readers and codecs, on files that they write themselves.
