"""The paper's experiments. Appendix C's variants use only the extension points that users have."""
