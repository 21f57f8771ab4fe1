mod examples;
mod properties;
mod world;
