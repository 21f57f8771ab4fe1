//! A router that describes itself in OpenAPI, from the types that its handlers take and return.

use agentd_protocol::api::ErrorBody;
use axum::Router;
use axum::handler::Handler;
use axum::http::Method;
use axum::routing::on;
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::describe::{Describe, json_of};
use super::state::Api;

pub struct Table {
    pub router: Router<Api>,
    paths: Value,
    schemas: SchemaGenerator,
}

pub trait Documented<Arguments> {
    fn document(operation: &mut Value, schemas: &mut SchemaGenerator);
}

macro_rules! documented {
    ($($argument:ident),*) => {
        impl<Function, Reply, $($argument: Describe),*> Documented<($($argument,)*)> for Function
        where
            Function: Fn($($argument),*) -> Reply,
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
documented!(A, B, C, D, E);
documented!(A, B, C, D, E, F);
documented!(A, B, C, D, E, F, G);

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
        H: Handler<T, Api> + Documented<Arguments>,
    {
        let (method, path) = request.split_once(' ').expect("a request has a method and a path");
        let named = path.split('/').filter_map(|part| part.strip_circumfix('{', '}'));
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
