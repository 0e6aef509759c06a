# Finds the libraries, and names all the missing ones at once, with their Debian packages.

threads_dep = dependency('threads')

libraries = {
  'fmt': 'libfmt-dev',
  'nlohmann_json': 'nlohmann-json3-dev',
  'tbb': 'libtbb-dev',
  'eigen3': 'libeigen3-dev',
  'libisal': 'libisal-dev',
  'libzstd': 'libzstd-dev',
  'liblzma': 'liblzma-dev',
  'liblz4': 'liblz4-dev',
  'simdjson': 'libsimdjson-dev',
  'zlib': 'zlib1g-dev',
  'libhwy': 'libhwy-dev',
  'oniguruma': 'libonig-dev',
  'libutf8proc': 'libutf8proc-dev',
}
media_libraries = {
  'libjpeg': 'libjpeg-dev',
  'libpng': 'libpng-dev',
  'libwebp': 'libwebp-dev',
  'libtiff-4': 'libtiff-dev',
  'dav1d': 'libdav1d-dev',
  'libmpg123': 'libmpg123-dev',
  'ogg': 'libogg-dev',
  'sndfile': 'libsndfile1-dev',
}
remote_libraries = {
  'inih': 'libinih-dev',
  'libsodium': 'libsodium-dev',
  'pugixml': 'libpugixml-dev',
}

min_versions = {'libtiff-4': '>=4.5', 'dav1d': '>=1.0'}

# What each part lacks.
lacking = {'library': [], 'media': [], 'remote': [], 'cli': [], 'python': []}
found = {}
parts = {'library': libraries, 'media': media_libraries, 'remote': remote_libraries}
foreach part, packages : parts
  absent = []
  foreach name, package : part != 'library' and get_option(part).disabled() ? {} : packages
    version = min_versions.get(name, [])
    found += {name: dependency(name, version: version, required: false, include_type: 'system')}
    absent += found[name].found() ? [] : package
  endforeach
  lacking += {part: absent}
endforeach
# Debian's libbz2 has no pkg-config file.
found += {'bz2': cxx.find_library('bz2', has_headers: 'bzlib.h', required: false)}
if not found['bz2'].found()
  lacking += {'library': lacking['library'] + 'libbz2-dev'}
endif
# Nor has giflib itself.
if get_option('media').allowed()
  media_libraries += {'gif': 'libgif-dev'}
  found += {'gif': cxx.find_library('gif', has_headers: 'gif_lib.h', required: false)}
  lacking += {'media': lacking['media'] + (found['gif'].found() ? [] : ['libgif-dev'])}
endif
if not cxx.has_header('protozero/varint.hpp')
  lacking += {'library': lacking['library'] + 'libprotozero-dev'}
endif

if get_option('media').allowed() and lacking['media'].length() == 0
  # IJG's libjpeg has the same name. The second function came with libjpeg-turbo 2.0.
  foreach function : ['jpeg_crop_scanline', 'jpeg_read_icc_profile']
    prefix = '#include <cstdio>\n#include <jpeglib.h>'
    if not cxx.has_function(function, prefix: prefix, dependencies: found['libjpeg'])
      lacking += {'media': ['libjpeg62-turbo-dev']}
    endif
  endforeach
endif

if get_option('remote').allowed()
  curl_dep = dependency('libcurl', version: '>=7.85', required: false)
  absent = curl_dep.found() ? [] : ['libcurl4-openssl-dev']
  absent += cxx.has_header('boost/asio/io_context.hpp') ? [] : 'libboost-dev'
  lacking += {'remote': absent + lacking['remote']}
endif

has_dlpack = cxx.has_header('dlpack/dlpack.h')
if not meson.is_subproject()
  if get_option('cli').enabled() and not dependency('CLI11', required: false).found()
    lacking += {'cli': ['libcli11-dev']}
  endif
  lacking += {'python': has_dlpack ? [] : ['libdlpack-dev']}
endif

needed = []
foreach part, packages : lacking
  if part == 'library' or get_option(part).enabled()
    needed += packages
  elif get_option(part).auto() and packages.length() > 0
    message('Leaving out "@0@", which needs:'.format(part), ' '.join(packages))
  endif
endforeach
if needed.length() > 0
  error(
    '\n  '.join(
      'infeed needs libraries that are missing or too old. On Debian or Ubuntu, run:',
      'apt-get install pkg-config ' + ' '.join(needed),
    ),
  )
endif

has_media = get_option('media').allowed() and lacking['media'].length() == 0
has_remote = get_option('remote').allowed() and lacking['remote'].length() == 0
fmt_dep = found['fmt']
json_dep = found['nlohmann_json']

# Debian's Oniguruma has a regcomp() and regexec() of its own, which take other structures. So
# the C library must come before it, or a program that calls those would get the wrong ones.
# g++ would move a plain -lc to the end.
libc_dep = declare_dependency(link_args: '-Wl,--push-state,--no-as-needed,-lc,--pop-state')
# Those that a program needs beside the static library.
linked_deps = [threads_dep, libc_dep]
library_deps = [threads_dep, libc_dep]
foreach name, dep : found
  if name == 'libhwy'  # The library picks a target itself.
    library_deps += dep.partial_dependency(compile_args: true, includes: true)
  elif (has_media or name not in media_libraries) and (has_remote or name not in remote_libraries)
    library_deps += dep
    linked_deps += name in ['eigen3', 'nlohmann_json'] ? [] : dep
  endif
endforeach
if has_remote
  library_deps += curl_dep
  linked_deps += curl_dep
endif
