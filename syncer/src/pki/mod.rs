//! Certificates and kubeconfigs.

mod authority;
mod bundle;
pub mod directory;
pub mod kubeconfig;
#[cfg(test)]
mod tests;
mod trust;

pub use authority::{Authority, Leaf, Usage, check_name, new_key, renewal_time};
pub use bundle::{Bundle, Site};
pub use trust::{Subject, Trust, public_key_info};

pub fn provider() -> rustls::crypto::CryptoProvider {
    #[allow(deprecated, reason = "kube uses ring too, though it has no post-quantum key exchange")]
    rustls::crypto::ring::default_provider()
}
