//! A router that describes itself in OpenAPI, from the types that its handlers take and return.

use std::sync::Arc;

use agentd_protocol::api::ErrorBody;
use axum::extract::{Path, State};
use axum::handler::Handler;
use axum::http::{HeaderMap, Method};
use axum::routing::on;
use axum::{Extension, Json, Router};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::{Body, Query};
use crate::Daemon;

pub struct Table {
    pub router: Router<Arc<Daemon>>,
    paths: Value,
    schemas: SchemaGenerator,
}

/// What a handler's argument or result adds to the description of its operation.
pub trait Describe {
    fn describe(_operation: &mut Value, _schemas: &mut SchemaGenerator) {}
}

pub trait Documented<Arguments> {
    fn document(operation: &mut Value, schemas: &mut SchemaGenerator);
}

macro_rules! documented {
    ($($argument:ident),*) => {
        impl<F, Reply, $($argument: Describe),*> Documented<($($argument,)*)> for F
        where
            F: Fn($($argument),*) -> Reply,
            Reply: Future<Output: Describe>,
        {
            fn document(operation: &mut Value, schemas: &mut SchemaGenerator) {
                $($argument::describe(operation, schemas);)*
                Reply::Output::describe(operation, schemas);
            }
        }
    };
}
documented!(A);
documented!(A, B);
documented!(A, B, C);
documented!(A, B, C, D);

impl Table {
    pub fn new() -> Self {
        let settings = SchemaSettings::draft2020_12().with(|settings| {
            (settings.definitions_path, settings.meta_schema) =
                ("/components/schemas".into(), None);
        });
        Self { router: Router::new(), paths: json!({}), schemas: settings.into_generator() }
    }

    /// `request` is a method and a path, as in `GET /v1/sessions/{id}`.
    pub fn add<H, T: 'static, Arguments>(mut self, request: &str, summary: &str, handler: H) -> Self
    where
        H: Handler<T, Arc<Daemon>> + Documented<Arguments>,
    {
        let (method, path) = request.split_once(' ').expect("a request has a method and a path");
        let named = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let parameters = named.map(|name| {
            json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } })
        });
        let mut operation =
            json!({ "summary": summary, "parameters": parameters.collect::<Value>() });
        H::document(&mut operation, &mut self.schemas);
        let error = json_of::<ErrorBody>(&mut self.schemas);
        operation["responses"]["default"] =
            json!({ "description": "The cause and the remedy", "content": error });
        self.paths[path][method.to_lowercase()] = operation;
        let filter = method.parse::<Method>().ok().and_then(|method| method.try_into().ok());
        Self {
            router: self.router.route(path, on(filter.expect("it is a method"), handler)),
            ..self
        }
    }

    pub fn description(mut self) -> Value {
        json!({
            "openapi": "3.1.0",
            "info": { "title": "agentd", "version": env!("CARGO_PKG_VERSION") },
            "security": [{ "token": [] }],
            "paths": self.paths,
            "components": {
                "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
                "schemas": self.schemas.take_definitions(true),
            },
        })
    }
}

pub fn json_of<T: JsonSchema>(schemas: &mut SchemaGenerator) -> Value {
    json!({ "application/json": { "schema": schemas.subschema_for::<T>() } })
}

impl<T> Describe for State<T> {}
impl<T> Describe for Extension<T> {}
impl<T> Describe for Path<T> {}
impl Describe for HeaderMap {}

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

impl<T: JsonSchema> Describe for Body<T> {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        operation["requestBody"] = json!({ "content": json_of::<T>(schemas) });
    }
}

impl<T: JsonSchema> Describe for Query<T> {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        let fields = T::json_schema(schemas).to_value()["properties"].as_object().cloned();
        let parameters = fields
            .into_iter()
            .flatten()
            .map(|(name, schema)| json!({ "name": name, "in": "query", "schema": schema }));
        operation["parameters"].as_array_mut().expect("it has been set").extend(parameters);
    }
}
