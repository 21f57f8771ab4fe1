//! What the types of a handler say of it in OpenAPI.

use axum::extract::{Path, Request, State};
use axum::http::HeaderMap;
use axum::{Extension, Json};
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

/// What a handler's argument or result adds to the description of its operation.
pub trait Describe {
    fn describe(_operation: &mut Value, _schemas: &mut SchemaGenerator) {}
}

pub fn json_of<T: JsonSchema>(schemas: &mut SchemaGenerator) -> Value {
    json!({ "application/json": { "schema": schemas.subschema_for::<T>() } })
}

impl<T> Describe for State<T> {}
impl<T> Describe for Extension<T> {}
impl<T> Describe for Path<T> {}
impl Describe for HeaderMap {}
impl Describe for Request {}

impl<T: Describe, E> Describe for Result<T, E> {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        T::describe(operation, schemas);
    }
}

impl<T: JsonSchema> Describe for Json<T> {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        operation["responses"]["200"] =
            json!({ "description": "Done", "content": json_of::<T>(schemas) });
    }
}
