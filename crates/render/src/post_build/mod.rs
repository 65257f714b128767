//! What is done to any renderer's output: `render.kustomize`, and then `render.substitute`.

mod expansion;
mod substitute;

use ksync_manifest::{Budget, Manifest, pointer_step};
use ksync_source::Entry;
use serde_json::{Map, Value, json};

use crate::blame::Layer;
use crate::build::Tools;
use crate::key::Key;
use crate::kustomize::{self, Kustomize, Variant};
use crate::load::{Job, Loader};
use crate::sops::Keys;
use crate::transform::{SecretInput, SecretInputs};
use crate::{Rendered, Result};

pub(crate) struct Inputs {
    overlay: Option<kustomize::Inputs>,
    /// A map, unless nothing is substituted.
    variables: Value,
    secret_variables: Vec<SecretInput>,
    allows_unset: bool,
}

pub(crate) struct PostBuild<'a> {
    inputs: &'a Inputs,
    job: &'a Job<'a>,
    budget: &'a Budget,
    overlay: Option<Kustomize<'a>>,
}

impl Inputs {
    /// A kustomization takes `render.kustomize` into itself, as under Flux and Argo CD, and needs no second build.
    pub(crate) fn find(loader: Loader<'_>, is_kustomization: bool) -> Result<Self> {
        let (request, render) = (loader.request, &loader.request.render);
        let needs_overlay = !is_kustomization && render.kustomize != Default::default();
        let overlay = needs_overlay.then(|| kustomize::Inputs::of_output(loader)).transpose()?;
        let Some(substitute) = &render.substitute else {
            return Ok(Self { overlay, variables: Value::Null, secret_variables: Vec::new(), allows_unset: false });
        };
        let (mut variables, mut secret_variables) = (Map::new(), Vec::<SecretInput>::new());
        let sources = request.variables_from.iter().map(|from| (&from.entries, from.is_secret.then_some(&from.name)));
        for (entries, secret) in sources.chain([(&substitute.values, None)]) {
            for (name, value) in entries {
                let pointer = format!("/{}", pointer_step(name));
                secret_variables.retain(|input| input.pointer != pointer);
                secret_variables.extend(secret.map(|secret| SecretInput::new(secret, "", &pointer)));
                // As in Flux. It also keeps a value from adding lines to an object.
                variables.insert(name.clone(), value.replace('\n', "").into());
            }
        }
        let variables =
            if variables.is_empty() && substitute.skip_without_variables { Value::Null } else { variables.into() };
        Ok(Self { overlay, variables, secret_variables, allows_unset: substitute.allow_unset })
    }

    pub(crate) fn files(&self) -> Vec<(Entry, Layer)> {
        self.overlay.iter().flat_map(kustomize::Inputs::files).collect()
    }

    pub(crate) fn add_to(&self, key: &mut Key) {
        self.overlay.iter().for_each(|overlay| overlay.add_to(key));
    }

    /// Many Applications share one ConfigMap of variables, so a change to it must not count as one to each chart.
    pub(crate) fn add_context_to(&self, key: &mut Key) {
        let secret: Vec<_> = self.secret_variables.iter().map(|input| &input.pointer).collect();
        key.add(json!([self.variables, secret, self.allows_unset]).to_string());
    }

    pub(crate) fn prepare<'a>(
        &'a self,
        job: &'a Job<'a>,
        tools: Tools<'a>,
        keys: Option<&Keys>,
        rendered: &mut Rendered,
    ) -> Result<PostBuild<'a>> {
        for value in self.secret_variables.iter().filter_map(|input| self.variables.pointer(&input.pointer)) {
            rendered.secrets.add_all(value);
        }
        let overlay = self.overlay.as_ref().map(|overlay| overlay.prepare(tools, keys, rendered)).transpose()?;
        Ok(PostBuild { inputs: self, job, budget: tools.budget, overlay })
    }
}

impl PostBuild<'_> {
    pub(crate) fn changes_anything(&self) -> bool {
        self.overlay.is_some() || !self.inputs.variables.is_null()
    }

    pub(crate) fn secret_inputs(&self) -> SecretInputs {
        let variables =
            SecretInputs { content: self.inputs.variables.clone(), values: self.inputs.secret_variables.clone() };
        SecretInputs::of_parts([
            ("variables", variables),
            ("overlay", self.overlay.as_ref().map(Kustomize::secret_inputs).unwrap_or_default()),
        ])
    }

    /// `altered` is used in place of [`SecretInputs::content`].
    pub(crate) fn apply(&self, mut manifests: Vec<Manifest>, altered: Option<&Value>) -> Result<Vec<Manifest>> {
        if let Some(overlay) = &self.overlay {
            manifests = overlay.patch(
                &manifests,
                Variant { altered: altered.map(|altered| &altered["overlay"]), ..Variant::default() },
            )?;
        }
        if let Value::Object(variables) = altered.map_or(&self.inputs.variables, |altered| &altered["variables"]) {
            let variables = expansion::Variables { values: variables, allows_unset: self.inputs.allows_unset };
            manifests
                .iter_mut()
                .try_for_each(|manifest| substitute::in_manifest(manifest, &variables, self.job, self.budget))?;
        }
        Ok(manifests)
    }
}
