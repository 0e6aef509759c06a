package_files = [
  '__init__.py',
  '__main__.py',
  '_adapters.py',
  '_arguments.py',
  '_callback_stages.py',
  '_callbacks.py',
  '_chat.py',
  '_chat_encoder.py',
  '_chat_messages.py',
  '_chat_settings.py',
  '_chat_template.py',
  '_chat_turns.py',
  '_combine.py',
  '_coordinator.py',
  '_audio.py',
  '_augment.py',
  '_batch_size.py',
  '_batching.py',
  '_benchmark.py',
  '_core.pyi',
  '_dataset.py',
  '_epoch_plan.py',
  '_error.py',
  '_example.py',
  '_fields.py',
  '_file_source.py',
  '_file_system.py',
  '_files.py',
  '_frameworks.py',
  '_graph.py',
  '_image_arguments.py',
  '_images.py',
  '_index.py',
  '_launcher.py',
  '_lightning_base.py',
  '_loader.py',
  '_media.py',
  '_mixup.py',
  '_peers.py',
  '_parquet.py',
  '_parquet_files.py',
  '_parquet_folders.py',
  '_parquet_remote.py',
  '_parquet_schema.py',
  '_parquet_table.py',
  '_parquet_tensors.py',
  '_parsing.py',
  '_queue.py',
  '_queue_kinds.py',
  '_rank_errors.py',
  '_rank_watch.py',
  '_readers.py',
  '_runner.py',
  '_sharding.py',
  '_sources.py',
  '_stats.py',
  '_stages.py',
  '_tables.py',
  '_tensors.py',
  '_threads.py',
  '_token_rows.py',
  '_tokenizer.py',
  '_tokenizers_package.py',
  '_tokenizing.py',
  '_values.py',
  '_versions.py',
  '_wait.py',
  '_writer.py',
  'huggingface.py',
  'lightning.py',
  'py.typed',
]
python.install_sources(package_files, subdir: 'infeed')

module_symbols = meson.project_source_root() / 'packaging/module.map'
package = []
on_demand = []
if has_remote
  # See src/remote/libcurl.h.
  package += shared_module(
    '_libcurl',
    '../../src/remote/libcurl_linked.cc',
    name_prefix: '',
    include_directories: private_includes,
    dependencies: curl_dep,
    link_args: '-Wl,--version-script=' + module_symbols,
    link_depends: module_symbols,
    install: true,
    install_dir: python.get_install_dir() / 'infeed',
  )
  on_demand = static_library(
    'on_demand',
    '../../src/remote/libcurl_on_demand.cc',
    include_directories: [public_includes, private_includes],
    dependencies: [curl_dep, dependency('dl')],
    pic: true,
  )
endif
package += [
  python.extension_module(
    '_core',
    binding_sources,
    cpp_args: '-DINFEED_VERSION="@0@"'.format(meson.project_version()),
    include_directories: private_includes,
    dependencies: [infeed_dep, cli_dep, nanobind_dep, numpy_dep],
    # Nothing refers to the ops' factories, so the linker would leave them in the archive.
    objects: unit_objects,
    link_whole: on_demand,
    # Our symbols must not meet those of other extensions.
    link_args: ['-Wl,--version-script=' + module_symbols] + bundle_link_args,
    link_depends: module_symbols,
    build_rpath: bundle_rpath,
    override_options: ['optimization=s'],
    install: true,
    subdir: 'infeed',
  ),
]

# Copies beside the extension make PYTHONPATH=build/python work.
foreach file : package_files
  package += import('fs').copyfile(file)
endforeach
alias_target('python-package', package)
