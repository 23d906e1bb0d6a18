# Read inside llama.cpp's project(), which is after llama-cpp-python has forced its own options.

# llama-common and cpp-httplib are nearly half of the build, and Python never loads them.
set(LLAMA_BUILD_COMMON OFF CACHE BOOL "" FORCE)

# The wrapper turns Metal on for Intel Macs too, where termchat would not use it.
if(APPLE AND CMAKE_OSX_ARCHITECTURES STREQUAL "x86_64")
    set(GGML_METAL OFF CACHE BOOL "" FORCE)
endif()

# Each image encoder is a short file that includes the same large headers. They are compiled in
# batches, as llama.cpp does with its text models, once the wrapper has defined their target.
function(termchat_batch_encoders)
    if(NOT TARGET mtmd)
        return()
    endif()
    get_target_property(folder mtmd SOURCE_DIR)
    file(GLOB others "${folder}/*.cpp")
    set_source_files_properties(${others} TARGET_DIRECTORY mtmd
        PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    set_target_properties(mtmd PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
endfunction()
cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL termchat_batch_encoders)
