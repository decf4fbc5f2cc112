# weir_dashboard(SOURCE): bundles web/ and compresses it into the folder that SOURCE knows as DASHBOARD_PATH.
function(weir_dashboard source)
  set(web ${PROJECT_SOURCE_DIR}/web)
  set(folder ${PROJECT_BINARY_DIR}/dashboard)
  find_program(NPM npm REQUIRED)
  find_program(GZIP gzip REQUIRED)

  # While configuring, so that all build folders share one installation and none repeats it.
  set(installed ${web}/node_modules/ready)
  if(${web}/package-lock.json IS_NEWER_THAN ${installed})
    execute_process(COMMAND ${NPM} ci --prefer-offline --loglevel=error WORKING_DIRECTORY ${web} OUTPUT_QUIET
      COMMAND_ERROR_IS_FATAL ANY)
    file(TOUCH ${installed})
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${web}/package-lock.json ${installed})

  file(GLOB_RECURSE inputs CONFIGURE_DEPENDS ${web}/src/*.ts ${web}/src/*.tsx ${web}/src/*.css)
  set(files index.html icon.svg app.js app.css)
  list(TRANSFORM files REPLACE ".+" "${folder}/\\0.gz" OUTPUT_VARIABLE outputs)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(OUTPUT ${outputs} WORKING_DIRECTORY ${folder} COMMENT "Bundling the dashboard" VERBATIM
    DEPENDS ${inputs} ${web}/index.html ${web}/icon.svg ${web}/tsconfig.json ${installed}
    COMMAND ${web}/node_modules/.bin/esbuild app=${web}/src/main.tsx --outdir=. --bundle --minify --format=esm
      --target=chrome111,firefox121,safari16.4 --log-level=warning
      "--banner:js=/*! Holds Preact (c) Jason Miller and uPlot (c) Leon Sorokin, both under the MIT licence. */"
    COMMAND ${CMAKE_COMMAND} -E copy ${web}/index.html ${web}/icon.svg .
    COMMAND ${GZIP} --best --force --no-name ${files})
  set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS "${outputs}"
    COMPILE_DEFINITIONS DASHBOARD_PATH="${folder}")
endfunction()
