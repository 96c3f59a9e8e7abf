//! trybuild passes a feature on to cugl only through a library.
