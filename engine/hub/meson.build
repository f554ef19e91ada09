engine_sources += files(
  'address.c',
  'cache.c',
  'download.c',
  'environment.c',
  'http.c',
  'listing.c',
  'locate.c',
  'partial.c',
  'registry.c',
  'registry_cosmos25.c',
  'registry_cosmos3.c',
  'registry_h3.c',
  'registry_helpers.c',
  'registry_mage.c',
  'remote.c',
  'selection.c',
  'snapshot.c',
)
engine_deps += [
  dependency('libcurl', version: '>= 7.87', include_type: 'system'),
  # GLib's SHA-256 is slower than a fast network.
  dependency('libcrypto', version: '>= 3.0', include_type: 'system'),
]
public_headers += files('../include/nvfp4/hub.h')
