//! The structural OpenAPI schema of a type, as CRDs need it.

use std::{collections::BTreeMap, rc::Rc};

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

/// Shared, since the components repeat Kubernetes' large types.
type Properties = Rc<BTreeMap<String, Schema>>;

/// The part of OpenAPI that our CRDs use. It has no defaults, so the server adds nothing to a stored spec.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Schema {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    #[serde(rename = "type", skip_serializing_if = "String::is_empty")]
    pub type_: String,
    #[serde(skip_serializing_if = "is_false")]
    pub nullable: bool,
    #[serde(rename = "enum", skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub required: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub properties: Properties,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub additional_properties: Option<Box<Schema>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub items: Option<Box<Schema>>,
    #[serde(rename = "x-kubernetes-int-or-string", skip_serializing_if = "is_false")]
    pub int_or_string: bool,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields", skip_serializing_if = "is_false")]
    pub free_form: bool,
    /// The name of the Kubernetes type that this is, if it is one.
    #[serde(skip)]
    pub borrowed: Option<String>,
}

fn is_false(flag: &bool) -> bool {
    !flag
}

impl Schema {
    pub fn of<T: JsonSchema>() -> Self {
        let root = schemars::schema_for!(T).to_value();
        Converter { definitions: &root["$defs"], converted: BTreeMap::new() }.schema(&root, 0)
    }

    pub fn of_type(type_: &str) -> Self {
        Self { type_: type_.into(), ..Self::default() }
    }

    pub fn properties_mut(&mut self) -> &mut BTreeMap<String, Self> {
        Rc::make_mut(&mut self.properties)
    }

    /// Makes every field below this one optional.
    pub fn relax(&mut self) {
        self.required.clear();
        self.properties_mut().values_mut().for_each(Self::relax);
        self.items.as_deref_mut().into_iter().for_each(Self::relax);
    }
}

/// From the JSON Schema that schemars writes.
struct Converter<'a> {
    definitions: &'a Value,
    /// By the definition's name and its depth.
    converted: BTreeMap<(&'a str, usize), Properties>,
}

impl<'a> Converter<'a> {
    /// `depth` counts the levels of fields inside Kubernetes' own types, up to 2. Those get one sentence on the first
    /// level and none below: their full text would not fit in the annotation that `kubectl apply` stores.
    fn schema(&mut self, json: &'a Value, depth: usize) -> Schema {
        // An `Option` is its type or null, and null comes second.
        let mut shape = json["anyOf"].get(0).unwrap_or(json);
        let name = shape["$ref"].as_str().and_then(|reference| reference.rsplit('/').next());
        if let Some(name) = name {
            shape = &self.definitions[name];
        }
        let borrowed = name.filter(|name| name.starts_with("io.k8s.")).and_then(|name| name.rsplit('.').next());
        let inner_depth = (depth + usize::from(depth > 0 || borrowed.is_some())).min(2);
        let strings = |key: &str| {
            shape[key].as_array().into_iter().flatten().filter_map(Value::as_str).map(String::from).collect()
        };
        let mut element = |key: &str| shape[key].is_object().then(|| Box::new(self.schema(&shape[key], depth)));
        let text = json["description"].as_str().unwrap_or_default();
        let text = match depth {
            0 => text,
            1 => text.split_inclusive(". ").next().and_then(|sentence| sentence.lines().next()).unwrap_or_default(),
            _ => "",
        };
        Schema {
            description: text.split_whitespace().collect::<Vec<_>>().join(" "),
            type_: shape["type"].get(0).unwrap_or(&shape["type"]).as_str().unwrap_or_default().into(),
            nullable: false,
            choices: strings("enum"),
            required: strings("required"),
            additional_properties: element("additionalProperties"),
            items: element("items"),
            properties: self.properties(name, shape, inner_depth),
            int_or_string: shape["x-kubernetes-int-or-string"] == true,
            free_form: shape["additionalProperties"] == true,
            borrowed: borrowed.map(String::from),
        }
    }

    fn properties(&mut self, name: Option<&'a str>, shape: &'a Value, depth: usize) -> Properties {
        if let Some(known) = name.and_then(|name| self.converted.get(&(name, depth))) {
            return Rc::clone(known);
        }
        let property = |(key, json): (&String, &'a Value)| {
            let field = self.schema(json, depth);
            // The server refuses a stored null where there are choices, but drops one that it need not store.
            (key.clone(), Schema { nullable: depth < 2 && field.choices.is_empty(), ..field })
        };
        let properties = Rc::new(shape["properties"].as_object().into_iter().flatten().map(property).collect());
        self.converted.extend(name.map(|name| ((name, depth), Rc::clone(&properties))));
        properties
    }
}
