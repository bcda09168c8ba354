/* stands in for hip/hip_runtime.h */
