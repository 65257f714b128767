//! A throwaway real cluster and git servers, for tests and the demo.
