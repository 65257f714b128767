//! The page that a shared console shows to someone without a session.

use maud::html;

use super::parts::{command, notice, prose};
use crate::route::query;

pub(crate) struct SignIn<'a> {
    /// Where to go afterwards.
    pub(crate) next: &'a str,
    pub(crate) has_provider: bool,
    /// `None` if nobody may sign in over this connection.
    pub(crate) form_token: Option<&'a str>,
    /// A title and a text.
    pub(crate) problem: Option<(&'a str, &'a str)>,
}

pub(crate) fn document(SignIn { next, has_provider, form_token, problem }: &SignIn<'_>) -> String {
    let body = html! {
        main.door {
            h1.brand { img src="icon.svg" alt="" width="32" height="32"; "ksync" }
            @if let Some((title, text)) = problem { (notice("Drifted", title, html! { p.message { (prose(text)) } })) }
            @if let Some(form_token) = form_token {
                div.card {
                    h2 { "Sign in" }
                    p { "You see and do what Kubernetes lets you." }
                    @if *has_provider { a.button.primary href={ "auth/login" (query(&[("next", next)])) } { "Sign in with your account" } }
                    form method="post" action="auth/token" {
                        input type="hidden" name="form" value=(form_token);
                        input type="hidden" name="next" value=(next);
                        label for="token" { @if *has_provider { "Or with a Kubernetes token" } @else { "A Kubernetes token" } }
                        input id="token" type="password" name="token" required autocomplete="off";
                        button.primary[!*has_provider] { "Sign in with the token" }
                    }
                    (command("kubectl create token ACCOUNT -n NAMESPACE"))
                }
            }
        }
    };
    super::shell("Sign in", "/", body)
}
